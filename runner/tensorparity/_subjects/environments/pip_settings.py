"""pip's index settings, translated for uv, which does not read them."""

import configparser
import os
import sys
from pathlib import Path

import platformdirs

# Passed as variables rather than arguments, because an index's address can hold a password.
_VARIABLES = {
    "index-url": ("UV_DEFAULT_INDEX", " "),
    "extra-index-url": ("UV_EXTRA_INDEX_URL", " "),
    "find-links": ("UV_FIND_LINKS", ","),
    "trusted-host": ("UV_INSECURE_HOST", " "),
    "timeout": ("UV_HTTP_TIMEOUT", " "),
}
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")


def for_uv() -> tuple[list[str], dict[str, str]]:
    """Arguments and an environment for `uv pip install`. The user's own uv variables win."""
    settings = _read()
    variables = {
        variable: separator.join(settings[key].split())
        for key, (variable, separator) in _VARIABLES.items()
        if settings.get(key)
    }
    if "UV_HTTP_TIMEOUT" in variables:
        variables["UV_HTTP_TIMEOUT"] = variables["UV_HTTP_TIMEOUT"].partition(".")[0]
    if "UV_INDEX_URL" in os.environ:
        variables.pop("UV_DEFAULT_INDEX", None)
    if "UV_EXTRA_INDEX_URL" in variables:
        variables["UV_INDEX_STRATEGY"] = "unsafe-best-match"  # what pip does with several indexes
    for key, variable in (("cert", "SSL_CERT_FILE"), ("client-cert", "SSL_CLIENT_CERT")):
        if settings.get(key):
            variables[variable] = os.path.expanduser(settings[key])
    # As in pip, its own proxy wins over the variables.
    proxies = dict.fromkeys(_PROXIES, settings["proxy"]) if settings.get("proxy") else {}
    no_index = settings.get("no-index", "").lower() in ("1", "true", "yes", "on")
    return ["--no-index"] if no_index else [], {**variables, **os.environ, **proxies}


def _read() -> dict[str, str]:
    parser = configparser.RawConfigParser(strict=False)
    for path in _files():
        try:
            parser.read(path, encoding="utf-8-sig")
        except (configparser.Error, UnicodeError):
            continue  # pip refuses such a file too, so nothing can depend on it
    pairs = [pair for section in ("global", "install") if parser.has_section(section) for pair in parser.items(section)]
    pairs += [(key[4:], value) for key, value in os.environ.items() if key.startswith("PIP_") and value]
    return {key.lower().replace("_", "-").removeprefix("default-"): value for key, value in pairs}


def _files() -> list[Path]:
    """In pip's order: later ones override."""
    named = os.environ.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return []
    site = [*platformdirs.site_config_dir("pip", multipath=True).split(os.pathsep), "/etc"]
    user: list[str | Path] = [
        Path.home() / ".pip",
        Path.home() / ".config" / "pip",
        platformdirs.user_config_dir("pip"),
    ]
    folders = [*site, *([] if named and os.path.exists(named) else user), sys.prefix]
    return [*(Path(folder, "pip.conf") for folder in folders), *([Path(named)] if named else [])]
