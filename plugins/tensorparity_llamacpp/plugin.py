import re
import shlex
from pathlib import Path

from tensorparity import Build, Environment, ModelLoader, hookimpl

VERSION = "0.3.38"
# ml_dtypes 0.7.0 takes a second to import.
REQUIREMENTS = [f"llama-cpp-python=={VERSION}", "gguf==0.19.0", "numpy>=2,<3", "ml_dtypes!=0.7.0"]
# A native build would stop working where one cache serves machines with different CPUs.
OPTIONS = [
    f"--config-settings-package=llama-cpp-python:cmake.define.{name}=OFF" for name in ("LLAVA_BUILD", "GGML_NATIVE")
]
LIBRARY_ONLY = f"-DCMAKE_PROJECT_llama.cpp_INCLUDE={Path(__file__).with_name('library_only.cmake')}"

ENVIRONMENT = Environment(
    "llamacpp",
    provides="llama_cpp",
    builds=[
        Build(
            REQUIREMENTS,
            download_mb=100,
            uv_arguments=OPTIONS,
            compiles=True,
            variables={"CMAKE_ARGS": shlex.quote(LIBRARY_ONLY)},
        )
    ],
)


def _parts(file: Path) -> list[str]:
    named = re.fullmatch(r"(.*)-\d{5}-of-(\d{5})\.gguf", file.name)
    return [f"{named[1]}-{number + 1:05}-of-{named[2]}.gguf" for number in range(int(named[2]))] if named else []


@hookimpl
def tensorparity_model_loaders() -> list[ModelLoader]:
    return [
        ModelLoader(
            "gguf",
            "tensorparity_llamacpp.loader",
            suffixes=[".gguf"],
            needs=["llama_cpp", "gguf", "ml_dtypes"],
            frameworks=["llama_cpp"],
            environment=ENVIRONMENT,
            companions=_parts,
            holds_code=False,
            copies=1,
            tokenises=True,
        )
    ]
