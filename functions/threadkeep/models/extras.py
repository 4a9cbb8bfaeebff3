"""Says how to install a provider's package."""

import json
import shlex
from importlib.metadata import distributions
from urllib.parse import urlsplit
from urllib.request import url2pathname

# By provider: our extra, and the package that it brings.
EXTRAS = {
    "anthropic": ("anthropic", "langchain-anthropic"),
    "bedrock": ("bedrock", "langchain-aws"),
    "bedrock_converse": ("bedrock", "langchain-aws"),
    "google_genai": ("google", "langchain-google-genai"),
}


def install_command(provider: str) -> str:
    """Always by an address: on a package index, our bare name would fetch a stranger's code."""
    extra, package = EXTRAS[provider]
    records = (each.read_text("direct_url.json") for each in distributions(name="threadkeep"))
    origin = json.loads(next(filter(None, records), "{}"))
    if not (url := origin.get("url")):
        return f"pip install {package}"
    if origin.get("dir_info", {}).get("editable"):
        return shlex.join(["pip", "install", "-e", f"{url2pathname(urlsplit(url).path)}[{extra}]"])
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    return shlex.join(["pip", "install", f"threadkeep[{extra}] @ {url}"])
