from tensorparity import Build, Environment, ModelLoader, hookimpl

VERSION = "2.4.1"

# ml_dtypes 0.7.0 takes a second to import.
ENVIRONMENT = Environment(
    "litert",
    provides="ai_edge_litert",
    builds=[Build([f"ai-edge-litert=={VERSION}", "numpy>=2,<3", "ml_dtypes!=0.7.0"], download_mb=45)],
)


@hookimpl
def tensorparity_model_loaders() -> list[ModelLoader]:
    return [
        ModelLoader(
            "litert",
            "tensorparity_litert.loader",
            suffixes=[".tflite"],
            needs=["ai_edge_litert"],
            frameworks=["ai_edge_litert"],
            environment=ENVIRONMENT,
            holds_code=False,
        )
    ]
