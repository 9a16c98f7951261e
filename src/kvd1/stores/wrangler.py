"""Finds bindings in the Wrangler config, and settings in the environment, as Wrangler does."""

import io
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import json5
from dotenv import dotenv_values

from kvd1.errors import UsageError
from kvd1.files import read_config
from kvd1.spec.load import parse_toml
from kvd1.words import suggest

CONFIG_NAMES = ("wrangler.json", "wrangler.jsonc", "wrangler.toml")
SECTIONS = {"kv": "kv_namespaces", "d1": "d1_databases"}


def environment(folder: Path, env: str | None) -> dict[str, str]:
    """The process's variables over those of .env files, of which the more specific wins."""
    found: dict[str, str] = {}
    names = [".env", ".env.local", *([f".env.{env}", f".env.{env}.local"] if env else [])]
    for name in names:
        if (folder / name).is_file():
            values = dotenv_values(stream=io.StringIO(read_config(folder / name)))
            found |= {key: value for key, value in values.items() if value}
    return found | {key: value for key, value in os.environ.items() if value}


@dataclass(frozen=True)
class WranglerConfig:
    path: Path
    top: dict[str, Any]
    env: str | None

    @classmethod
    def find(cls, folder: Path, env: str | None) -> "WranglerConfig | None":
        for name in CONFIG_NAMES:  # Wrangler searches upwards for each name in turn
            for parent in (folder.resolve(), *folder.resolve().parents):
                if (parent / name).is_file():
                    return cls(parent / name, _parse(parent / name), env)
        return None

    @property
    def section(self) -> dict[str, Any]:
        """An environment inherits no bindings from the top level."""
        if self.env is None:
            return self.top
        environments = self.top.get("env")
        environments = environments if isinstance(environments, dict) else {}
        if not isinstance(environments.get(self.env), dict):
            raise UsageError(
                f'{self.path} has no environment "{self.env}".', suggest(self.env, environments)
            )
        return dict(environments[self.env])

    def setting(self, name: str) -> Any:
        return self.section.get(name) or self.top.get(name)

    @property
    def worker(self) -> str:
        suffix = f"-{self.env}" if self.env and not self.section.get("name") else ""
        return f"{self.setting('name')}{suffix}"

    def bindings(self, store: str) -> dict[str, dict[str, Any]]:
        items = self.section.get(SECTIONS[store]) or []
        named = isinstance(items, list) and all(
            isinstance(item, dict) and isinstance(item.get("binding"), str) for item in items
        )
        if not named:
            raise UsageError(
                f"{self.path}: {SECTIONS[store]} is not a list of bindings.",
                "Give each item a `binding`.",
            )
        return {item["binding"]: item for item in items}

    def binding(self, store: str, name: str) -> dict[str, Any]:
        bindings = self.bindings(store)
        if name not in bindings:
            where = f"environment {self.env} of {self.path}" if self.env else str(self.path)
            hint = suggest(name, bindings)
            if not self.env and self.top.get("env"):
                hint += " For an environment's binding, pass --env NAME."
            raise UsageError(f'{where} has no binding "{name}" in {SECTIONS[store]}.', hint)
        return bindings[name]

    def provisioned_name(self, binding: str) -> str:
        """What Wrangler calls a resource that it created by itself."""
        return f"{self.worker}-{binding.lower().replace('_', '-')}"


def _parse(path: Path) -> dict[str, Any]:
    text = read_config(path)
    if path.suffix == ".toml":
        return parse_toml(text, str(path))
    try:
        data = json5.loads(text)
    except (ValueError, RecursionError) as error:
        line = re.search(r":(\d+) ", str(error))
        where = f" at line {line[1]}" if line else ""
        raise UsageError(f"{path} is not valid JSON{where}.", "Fix it for Wrangler too.") from error
    if not isinstance(data, dict):
        raise UsageError(f"{path} is not a JSON object.", "Fix it for Wrangler too.")
    return data
