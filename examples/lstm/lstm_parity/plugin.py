from lstm_parity.spec import LSTM
from tensorparity import Backend, hookimpl
from tensorparity_specs import Spec


@hookimpl
def tensorparity_specs() -> list[Spec]:
    return [LSTM]


@hookimpl
def tensorparity_backends() -> list[Backend]:
    return [Backend("numpy-lstm", "lstm_parity.backend", summary="An LSTM in plain NumPy")]
