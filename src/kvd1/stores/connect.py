"""From a spec's [kv] and [d1] sections to open stores."""

import os
import shlex
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from kvd1 import limits
from kvd1.errors import StoreError, UsageError
from kvd1.spec.model import Spec, StoreSpec
from kvd1.stores.api import Api, check_url
from kvd1.stores.base import D1, KV, Usage
from kvd1.stores.credentials import bearer, credentials, given_credentials, variable
from kvd1.stores.exports import load_sql
from kvd1.stores.failures import AccessError, RefusedError, UnreachableError
from kvd1.stores.file_kv import FileKV
from kvd1.stores.gateway import GatewayKV
from kvd1.stores.rate import RateLimit
from kvd1.stores.rest_d1 import RestD1
from kvd1.stores.rest_kv import RestKV
from kvd1.stores.retry import Retry
from kvd1.stores.sqlite_d1 import SqliteD1, scratch
from kvd1.stores.wrangler import MigrationFiles, WranglerConfig, env_files, environment

_APIS = {  # by compliance region
    "public": "https://api.cloudflare.com/client/v4",
    "fedramp_high": "https://api.fed.cloudflare.com/client/v4",
}
GATEWAY_SECRET = "KVD1_GATEWAY_SECRET"
_LOCAL_API = "/cdn-cgi/local/explorer/api"
_PATHS = {"kv": "/storage/kv/namespaces", "d1": "/d1/database"}
_NOUNS = {"kv": "namespace", "d1": "database"}


@dataclass(frozen=True)
class Access:
    """How to reach the stores. The default is the Cloudflare account."""

    env: str | None = None
    local: bool = False
    local_url: str | None = None
    gateway: str | None = None
    api_requests: int = limits.API_REQUESTS - limits.API_HEADROOM  # per five minutes
    config: str | Path | None = None  # the Wrangler config, if it is not the nearest one

    @property
    def is_local(self) -> bool:
        """Whether the stores are those of `wrangler dev`."""
        return self.local or self.local_url is not None


def is_sql_export(spec: StoreSpec) -> bool:
    return (spec.file or "").lower().endswith(".sql")


def refuse_to_write_over(spec_path: Path, spec: Spec, output: Path | None) -> None:
    """Raises if `output` is the spec, or the file of one of its stores."""
    inputs = {"the spec": spec_path}
    for name, store in (("KV", spec.kv), ("D1", spec.d1)):
        inputs |= {f"the spec's {name} store": spec_path.parent / store.file} if store.file else {}
    for what, path in inputs.items():
        if output and output.resolve() == path.resolve():
            raise UsageError(f"{output} is {what}, and would be replaced.", "Name another file.")


def _local_state(path: Path) -> UsageError:
    return UsageError(
        f"{path} is Wrangler's own local state, which kvd1 does not read directly.",
        "Run `npx wrangler dev`, name the binding in place of the path, and pass --local.",
    )


@dataclass
class Connector:
    folder: Path
    access: Access
    retry: Retry
    usage: Usage = field(default_factory=Usage)

    def kv(self, spec: StoreSpec, *, source: bool, writable: bool) -> KV:
        if spec.file:
            path = self._file(spec.file, source)
            if ".wrangler" in path.parts and path.suffix != ".json":
                raise _local_state(path)
            return FileKV(path, self.retry.clock, self.usage, writable=writable)
        if self.access.gateway:
            return GatewayKV(self.gateway, *self._behind_gateway("kv", spec), self.retry)
        return RestKV(self.api, *self._locate("kv", spec), self.retry)

    def d1(self, spec: StoreSpec, *, source: bool, writable: bool) -> D1:
        if spec.file:
            path = self._file(spec.file, source)
            if is_sql_export(spec):
                return self._sql_export(path, is_written=writable and not source)
            if writable or path.exists():
                return SqliteD1.open(path)
            return SqliteD1(scratch(), f"file {path} (not created yet)")
        if self.access.gateway:
            return RestD1(self.gateway, *self._behind_gateway("d1", spec))
        return RestD1(
            self.api, *self._locate("d1", spec), None if self.access.is_local else self.retry
        )

    def _sql_export(self, path: Path, is_written: bool) -> D1:
        if is_written:
            raise UsageError(
                f"{path} is SQL text, which can be a source or planned against, but not written.",
                "Name a .sqlite file or a binding under [d1].",
            )
        connection = scratch()
        load_sql(path, connection)
        return SqliteD1(connection, f"file {path}")

    def close(self) -> None:
        """Closes the connections, after a failure that came before any store could be closed."""
        for name in ("api", "gateway"):
            if name in vars(self):
                getattr(self, name).close()

    def name(self, store: str, spec: StoreSpec) -> str:
        """What tells this store from any other. It is the same over REST and the gateway."""
        if spec.file or spec.id:
            return Path(spec.file).as_posix() if spec.file else str(spec.id)
        config, name = self.required_config(), spec.binding or ""
        binding = config.binding(store, name)
        given = (binding.get(key) for key in ("id", "database_id", "database_name"))
        return str(next(filter(None, given), None) or config.provisioned_name(name))

    def migration_files(self, spec: StoreSpec) -> MigrationFiles:
        config = self.config
        binding = config.bindings("d1").get(spec.binding or "", {}) if config else {}
        # Without --remote, Wrangler would change only its local copy.
        words = [
            spec.binding or "DATABASE",
            "--local" if self.access.is_local or spec.file else "--remote",
        ]
        words += ["--env", self.access.env] if self.access.env else []
        words += ["--config", str(self.access.config)] if self.access.config else []
        command = f"npx wrangler d1 migrations apply {shlex.join(words)}"
        return MigrationFiles.of(config.path.parent if config else self.folder, binding, command)

    def _file(self, name: str, source: bool) -> Path:
        path = self.folder / name
        if path.is_dir() and ".wrangler" in path.parts:
            raise _local_state(path)
        if source and not path.exists():
            raise UsageError(
                f"The source {path} does not exist.",
                "Check the path. In a spec it is relative to the spec.",
            )
        return path

    @cached_property
    def environment(self) -> dict[str, str]:
        return environment(self.folder, self.access.env)

    @cached_property
    def config(self) -> WranglerConfig | None:
        env = self.access.env or self.environment.get("CLOUDFLARE_ENV")
        given = self.access.config
        found = (
            WranglerConfig.read(Path(given), env)
            if given
            else WranglerConfig.find(self.folder, env)
        )
        return found and (found.as_run_locally() if self.access.is_local else found.as_deployed())

    def required_config(self) -> WranglerConfig:
        if self.config is None:
            raise UsageError(
                f"There is no wrangler.toml, .json or .jsonc in or above {self.folder.resolve()}.",
                "Pass --config FILE, or give each store's `id` in the spec.",
            )
        if not self.access.config:
            self.config.refuse_if_superseded()
        return self.config

    @cached_property
    def api(self) -> Api:
        if self.access.is_local:
            dev = self.config.top.get("dev") if self.config else None
            port = dev.get("port") if isinstance(dev, dict) else None
            url = self.access.local_url or f"http://127.0.0.1:{port or 8787}"
            url = url if "://" in url else f"http://{url}"
            check_url(url, "--local-url")
            return Api(url.rstrip("/").removesuffix(_LOCAL_API) + _LOCAL_API, self.usage)
        url = self._given_api() or _APIS[self.compliance_region]
        check_url(url, "CLOUDFLARE_API_BASE_URL")
        rate = RateLimit(self.retry.clock, self.retry.observer, self.access.api_requests)
        return Api(url, self.usage, lambda: credentials(self.environment, self.folder), rate)

    def _given_api(self) -> str | None:
        """Gives the API's address, if the environment sets one.

        A file may come with a checkout, so it can redirect only a credential that it holds.
        """
        url = variable(self.environment, "API_BASE_URL")
        if url is None or url == variable(os.environ, "API_BASE_URL") or url in _APIS.values():
            return url
        sent = given_credentials(self.environment)
        files = env_files(self.folder, self.access.env, expand=False)
        setting = {path: own for path, own in files.items() if variable(own, "API_BASE_URL")}
        for own in setting.values():
            if sent and (variable(own, "API_BASE_URL"), given_credentials(own)) == (url, sent):
                return url
        raise UsageError(
            f"{list(setting)[-1]} sets CLOUDFLARE_API_BASE_URL, which would send credentials from "
            "outside that file to another host.",
            "Remove the line. If you trust that host, set the variable in your shell instead.",
        )

    @property
    def compliance_region(self) -> str:
        given = variable(self.environment, "COMPLIANCE_REGION")
        configured = self.config.setting("compliance_region") if self.config else None
        regions = {str(region).replace("-", "_") for region in (given, configured) if region}
        if len(regions) > 1 or not regions <= _APIS.keys():
            raise UsageError(
                f"The compliance region is given as {' and '.join(sorted(regions))}.",
                "Make `compliance_region` and CLOUDFLARE_COMPLIANCE_REGION agree, on public or "
                "fedramp_high.",
            )
        return next(iter(regions), "public")

    @cached_property
    def gateway(self) -> Api:
        url = self.access.gateway or ""
        check_url(url, "--gateway")
        secret = self.environment.get(GATEWAY_SECRET)
        if not secret:
            raise UsageError(
                f"{GATEWAY_SECRET} is not set.",
                "Set it, or put it in .env, with the value that `kvd1 gateway` generated.",
            )
        return Api(url, self.usage, lambda: bearer(secret, GATEWAY_SECRET))

    @cached_property
    def account(self) -> str:
        configured = self.config.setting("account_id") if self.config else None
        if account := configured or variable(self.environment, "ACCOUNT_ID"):
            return str(account)
        try:
            accounts = self._get("/accounts")["result"]
        except AccessError as error:
            hint = "Check the token. If it may not list accounts, set CLOUDFLARE_ACCOUNT_ID."
            raise AccessError(error.message, hint) from error
        if len(accounts) != 1:
            raise UsageError(
                f"These credentials reach {len(accounts)} accounts.", "Set CLOUDFLARE_ACCOUNT_ID."
            )
        return str(accounts[0]["id"])

    def _get(self, path: str, **params: Any) -> Any:
        return self.retry(lambda: self.api.call("The API", "GET", path, params=params))

    def _behind_gateway(self, store: str, spec: StoreSpec) -> tuple[str, str]:
        """Gives a store's path in the gateway, and its label.

        The gateway refuses a name that it was not generated for.
        """
        name = self.gateway_name(store, spec)
        return f"/{store}/{quote(name, safe='')}", f"{name} through {self.gateway.base_url}"

    def gateway_name(self, store: str, spec: StoreSpec) -> str:
        if spec.id or not spec.binding:
            return str(spec.id)
        binding = self.required_config().binding(store, spec.binding)
        return str(binding.get("id") or binding.get("database_id") or spec.binding)

    def _locate(self, store: str, spec: StoreSpec) -> tuple[str, str]:
        """A store's path in the API, and its label."""
        with ExitStack() as on_failure:
            on_failure.callback(self.api.close)  # there will be no store to close it
            located = self._find(store, spec)
            on_failure.pop_all()
        return located

    def _find(self, store: str, spec: StoreSpec) -> tuple[str, str]:
        found = spec.id or self._bound_id(store, spec.binding or "")
        name = f"{spec.binding} ({found})" if spec.binding not in (None, found) else found
        path = f"{_PATHS[store]}/{quote(found, safe='')}"
        if self.access.is_local:
            self._check_served(store, found)
            return path, f"{name} on wrangler dev at {self.api.base_url.removesuffix(_LOCAL_API)}"
        at = (
            ""
            if self.api.base_url == _APIS["public"]
            else f" at {urlsplit(self.api.base_url).netloc}"
        )
        return self._in_account(path), f"{name} in Cloudflare account {self.account}{at}"

    def _in_account(self, path: str) -> str:
        return f"/accounts/{quote(self.account, safe='')}{path}"

    def _bound_id(self, store: str, name: str) -> str:
        config = self.required_config()
        binding = config.binding(store, name)
        key = "id" if store == "kv" else "database_id"
        if self.access.is_local:
            return str(binding.get(f"preview_{key}") or binding.get(key) or name)
        if binding.get(key):
            return str(binding[key])
        if title := binding.get("database_name"):
            listed = self._everything(self._in_account(_PATHS[store]))
            found = next((item["uuid"] for item in listed if item.get("name") == title), None)
            where = f'the account has no database "{title}"'
        else:
            found = self._deployed_id(config.worker, name)
            where = f'kvd1 cannot see one in the deployed Worker "{config.worker}"'
        if found is None:
            raise UsageError(
                f'The binding "{name}" has no {key}, and {where}.',
                f"Add its {key} to {config.path.name}.",
            )
        return str(found)

    def _deployed_id(self, worker: str, name: str) -> str | None:
        """Asks the account for the id of a deployed Worker's binding.

        Wrangler lets a binding with no id keep the one that the Worker already has.
        """
        try:
            settings = self._get(
                self._in_account(f"/workers/scripts/{quote(worker, safe='')}/settings")
            )
        except (AccessError, RefusedError):
            return None
        bound: dict[str, str] = next(
            (b for b in settings["result"].get("bindings", []) if b.get("name") == name), {}
        )
        return bound.get("namespace_id") or bound.get("database_id") or bound.get("id")

    def _everything(self, path: str) -> Iterator[dict[str, Any]]:
        for page in range(1, 501):
            items = self._get(path, page=page, per_page=100)["result"]
            yield from items
            if len(items) < 100:
                return

    def _check_served(self, store: str, found: str) -> None:
        """Raises unless `wrangler dev` serves the store.

        `wrangler dev` lists an unknown namespace as an empty one.
        """
        try:
            items = self.api.call("wrangler dev", "GET", _PATHS[store])["result"]
        except StoreError as error:
            has_no_api = isinstance(error, RefusedError) and error.status == 404
            if not (has_no_api or isinstance(error, UnreachableError)):
                return  # a passing fault; the calls that follow are retried
            raise StoreError(
                f"No `wrangler dev` answers at {self.api.base_url.removesuffix(_LOCAL_API)}.",
                "Start `npx wrangler@latest dev`, or name its port with --local-url.",
            ) from error
        if found not in [item.get("id") or item.get("uuid") for item in items]:
            raise UsageError(
                f'This `wrangler dev` has no {_NOUNS[store]} "{found}".',
                "Start it with the same config and --env as kvd1.",
            )
