from lstm_parity.spec import LSTM
from tensorparity import Backend, Implementation, hookimpl
from tensorparity_specs import Spec


@hookimpl
def tensorparity_specs() -> list[Spec]:
    return [LSTM]


@hookimpl
def tensorparity_backends() -> list[Backend]:
    return [Backend("numpy-lstm", "lstm_parity.backend", summary="An LSTM in plain NumPy")]


@hookimpl
def tensorparity_implementations() -> list[Implementation]:
    return [Implementation("plain_lstm", "torch", "lstm_parity.on_torch")]
