"""A plugin with a backend and a spec, which uses both hooks and every public class."""

from pathlib import Path

from tensorparity import Backend, Build, Environment, hookimpl
from tensorparity_specs import Arithmetic, Case, Draw, Mistake, Output, Spec


def inputs(draw: Draw, size=9):
    return {"x": draw.normal(2, size)}


def reference(fp: Arithmetic, x):
    return {"y": fp(fp(x * x) * x)}


@hookimpl
def tensorparity_specs():
    cases = [
        Case("wide", {"size": 101}, dtypes=["float32"], tags=["large"]),
        Case("grad", kind="gradient", dtypes=["float32"]),
        Case("text", kind="invalid", dtypes=["float32"], edit=lambda arguments: {"x": "a"}),
        Case("empty", {"size": 0}, kind="open", dtypes=["float32"], conventions={"empty": reference}),
    ]
    squared = Mistake("squared", "A factor is missing.", "Multiply.", lambda fp, x: {"y": fp(x * x)}, nan_is_open=False)
    layout = Output(["row", "item"], padding=None, judged=None, optional=False, backwards=False)
    return [
        Spec(
            name="cube",
            family="acme",
            summary="x to the third",
            inputs=inputs,
            reference=reference,
            outputs=lambda x: {"y": layout},
            cases=cases,
            exact=False,
            gradients=lambda x: {"x": layout},
            nearest=None,
            domain=lambda x: [],
            mistakes=[squared],
            space={"size": range(1, 9)},
            space_dtypes=["float32"],
            tags=lambda **options: ["cubic"],
        )
    ]


@hookimpl
def tensorparity_backends():
    environment = Environment("acme", provides="numpy", builds=[Build(["numpy"], download_mb=20)], python=None)
    findings = Path(__file__).with_name("findings.toml")
    return [Backend("acme", "acme_plugin.backend", summary="Acme", environment=environment, findings=findings)]
