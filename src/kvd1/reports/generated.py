"""Words for the commands that generate something: schema, worker and gateway."""

import shlex

from kvd1.commands.schema import Lacking
from kvd1.reports.results import Result
from kvd1.spec.model import Spec
from kvd1.words import counted
from kvd1.worker.gateway import GatewayWritten
from kvd1.worker.wrapper import WrapperWritten


def schema(spec: Spec, found: Lacking) -> Result:
    file, count = found.file and str(found.file), counted(len(found.ddl), "statement")
    result = Result("schema", next="`kvd1 plan` rehearses the move.")
    result.details = {"ddl": list(found.ddl), "applied": found.applied, "file": file}
    if not found.ddl:
        result.summary = "The database already has everything that the spec needs."
    elif found.applied:
        result.summary = f"Applied {count}."
    elif file:
        result.summary = f"{file} holds {count}."
        result.next = f"`wrangler d1 migrations apply {spec.d1.binding or 'DATABASE'}`"
    else:
        result.summary = f"The database needs {count}."
        result.next = "`kvd1 schema --apply` runs them; `--wrangler` writes a migration file."
    return result


def wrapper(spec: Spec, found: WrapperWritten) -> Result:
    result = Result(
        "worker",
        f"Wrote {found.module} and {found.types}, for mapping {found.fingerprint}.",
        f"Import `wrap` from it, use `wrap(env, ctx)` wherever `env.{spec.kv.binding}` was used, "
        "deploy, send a request that uses it, and run `kvd1 start`.",
        details={
            "file": str(found.module),
            "types": str(found.types),
            "mapping": found.fingerprint,
        },
    )
    if spec.empty_stores == "finished":
        result.next = "Commit it, and deploy it when you like."
    if found.outdated:
        result.summary, result.failed = f"{found.outdated[0]} is missing or out of date.", True
        result.next = f"Run `kvd1 worker --out {shlex.quote(str(found.module))}`."
    elif found.outdated is not None:
        result.summary, result.next = f"{found.module} is up to date.", ""
    return result


def gateway(found: GatewayWritten) -> Result:
    folder, expires = found.folder, found.expires
    return Result(
        "gateway",
        f"Wrote the gateway to {folder}. It stops serving at {expires:%Y-%m-%d %H:%M} UTC.",
        "In that folder run `wrangler deploy -c wrangler.json --secrets-file .dev.vars`, copy the "
        "line in .dev.vars to the .env beside your spec, and pass --gateway URL. Delete the Worker "
        "when you are done.",
        details={"folder": str(folder), "expires": expires.isoformat(), "worker": found.worker},
    )
