"""The `seals` command."""

import json
import os
import sys
from pathlib import Path
from typing import NoReturn

import click

from seals import keys as keyring
from seals import stamps
from seals.console import conclude, inert, json_option, junit_option, key_option, print_json, run, tsa_cert_option
from seals.envelope import BadSeal
from seals.errors import Unusable
from seals.findings import FINDING, HOLDS, INCONCLUSIVE, exit_code
from seals.store import bad_seal, read_seal

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_VERDICTS = {HOLDS: "OK", FINDING: "FAILED", INCONCLUSIVE: "INCONCLUSIVE"}

_root_option = click.option(
    "--root",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=".",
    metavar="DIR",
    help="The folder that the seal's file names are relative to. Default: the current one.",
)


@click.group(name="seals", context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="sealtrail")
def cli() -> None:
    """Sign the digests of files, and check later that they still match.

    Exit codes: 0 holds, 1 a finding, 2 bad usage or an unusable file, 3 inconclusive.
    """


@cli.command()
@json_option
def keygen(as_json: bool) -> None:
    """Make your signing key, unless you have one.

    It is kept in your config folder, or in SEALS_HOME, and is never replaced.
    """
    created = keyring.own_signer() is None
    signer, path = keyring.load_signer(), keyring.key_path()
    if as_json:
        print_json({"fingerprint": signer.fingerprint, "path": str(path), "created": created})
    else:
        click.echo(inert(f"{'Made a key at' if created else 'Kept the key at'} {path}"), err=True)
        click.echo(signer.fingerprint)


@cli.command()
@click.argument("public_key", metavar="[PUB.pem]", type=_FILE, required=False)
@click.option("--pem", is_flag=True, help="Print your public key as PEM, for --key or cosign.")
@json_option
def fingerprint(public_key: Path | None, pem: bool, as_json: bool) -> None:
    """Print the fingerprint of your key, or of a public key file.

    Whoever checks your seals puts it in SEALS_TRUST.
    """
    if public_key and pem:
        raise click.UsageError("--pem prints your own key. Leave out PUB.pem, or --pem.")
    if public_key:
        result = {"fingerprint": keyring.fingerprint_of(public_key)}
    elif signer := keyring.own_signer():
        result = {"fingerprint": signer.fingerprint, "pem": signer.public_pem.decode()}
    else:
        raise Unusable(f"There is no key at {keyring.key_path()}. Make one with `seals keygen`.")
    if as_json:
        print_json(result)
    else:
        click.echo(result["pem" if pem else "fingerprint"].rstrip())


@cli.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(True, path_type=Path))
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="SEAL",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The new seal file.",
)
@click.option("--exclude", "excludes", multiple=True, metavar="GLOB", help="Leave out, as in .gitignore. Repeatable.")
@click.option("--include-ignored", is_flag=True, help="Also seal the files in a folder that git ignores.")
@_root_option
@json_option
def create(
    paths: tuple[Path, ...],
    output: Path,
    excludes: tuple[str, ...],
    include_ignored: bool,
    root: Path,
    as_json: bool,
) -> None:
    """Seal files and folders.

    A file added to a sealed folder later is a finding. `.env*` files are never sealed.

    \b
    Example:
      seals create prompts results.csv -o paper.seals/0001-submitted.json
    """
    from seals.create import create

    made = create(paths, output, root, excludes=excludes, include_ignored=include_ignored)
    if as_json:
        print_json({"seal": str(output), "files": made.files, "ignored": made.ignored, "signer": made.signer})
        return
    click.echo(inert(f"Sealed {_count(made.files, 'file')} in {output}\nSigned by {made.signer}"))
    if made.ignored:
        click.echo(f"Left out {_count(made.ignored, 'file')} that git ignores; see --include-ignored.")


@cli.command()
@click.argument("path", metavar="SEAL", type=_FILE)
@key_option
@json_option
def show(path: Path, keys: tuple[Path, ...], as_json: bool) -> None:
    """Print a seal's signer, predicate and files.

    The signature is checked first. The files are not: `seals check` does that.
    """
    try:
        seal = read_seal(path)
    except BadSeal as error:
        conclude("seals show", [bad_seal(path, error)], "Nothing shown.", {}, as_json=as_json, junit=None)
    trust = keyring.trusted(keys)
    statement, signer = seal.statement, seal.signer(trust)
    trusted = signer in trust
    if as_json:
        print_json(
            {
                "signer": signer,
                "signers": seal.signers,
                "trusted": trusted,
                "digest": seal.digest,
                "predicate_type": statement.predicate_type,
                "predicate": statement.predicate,
                "files": statement.files,
            }
        )
        return
    lines = [
        f"signer: {signer}",
        *(f"also signed by: {other}" for other in seal.signers if other != signer),
        f"trusted: {'yes' if trusted else 'no'}",
        f"digest: {seal.digest}",
        f"type: {statement.predicate_type}",
        "predicate:",
        *(f"  {key}: {json.dumps(value, ensure_ascii=False)}" for key, value in statement.predicate.items()),
        f"{_count(len(statement.files), 'file')}, by SHA-256:",
        *(f"  {digest.sha256}  {name}" for name, digest in statement.files.items()),
    ]
    sys.stdout.writelines(inert(line.replace("\n", r"\n")) + "\n" for line in lines)


@cli.command()
@click.argument("path", metavar="SEAL", type=_FILE)
@click.option("--url", required=True, metavar="URL", help="An RFC 3161 time-stamp service.")
@json_option
def stamp(path: Path, url: str, as_json: bool) -> None:
    """Have a service vouch that a seal exists by now.

    The stamp is kept beside the seal as a .tsr file, and is never replaced. The service sees only a
    digest. Exits 3 if it gives no stamp.
    """
    target = stamps.stamp_path(path)
    if os.path.lexists(target):
        raise Unusable(f"{path} has the time stamp {target} already. A later one would prove less, so it was kept.")
    try:
        made = stamps.stamp(path, url)
    except BadSeal as error:
        conclude("seals stamp", [bad_seal(path, error)], "Nothing stamped.", {}, as_json=as_json, junit=None)
    if as_json:
        print_json({"seal": made.seal, "time": made.time, "stamp": str(target)})
    else:
        click.echo(inert(f"Stamped at {made.time}: {target}"))


@cli.command()
@click.argument("seal", type=_FILE, required=False)
@_root_option
@key_option
@tsa_cert_option
@json_option
@junit_option
def check(
    seal: Path | None,
    root: Path,
    keys: tuple[Path, ...],
    tsa_certs: tuple[Path, ...],
    as_json: bool,
    junit: Path | None,
) -> None:
    """Name each file that is changed, missing or added since a seal.

    With no SEAL, takes each *.seals/ folder: the seals of a ledger's current revisions, or else the
    last seal with files. Needs no ledger and no private key.

    \b
    Example:
      seals check --key author.pem --junit seals.xml
    """
    from seals.check import check

    report = check(root, keyring.trusted(keys), seal, tsa_certs)
    summary = f"{_VERDICTS[exit_code(report.findings)]}: {_count(report.files, 'file')} checked"
    if report.seals:
        summary += f" against {', '.join(report.seals)}"
    if report.findings:
        summary += f", {_count(len(report.findings), 'finding')}"
    payload = {"files": report.files, "seals": report.seals, "stamps": report.stamps}
    summary = "\n".join([*stamps.describe(report.stamps), f"{summary}."])
    conclude("seals check", report.findings, summary, payload, as_json=as_json, junit=junit)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def main() -> NoReturn:
    run(cli)
