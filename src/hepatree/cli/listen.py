import signal
from contextlib import suppress
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

from hepatree.cli.options import DeviceOption, ExportOption, Results
from hepatree.errors import HepatreeError


def _tls(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="TLS, for receiving and for sending")


def listen(
    output: Results,
    title: Annotated[str, typer.Option(help="This node's AE title.")] = "HEPATREE",
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any that is free.")] = 11112,
    allow: Annotated[
        list[str] | None,
        typer.Option(help="Who may call, as TITLE or TITLE@ADDRESS. Needed beyond loopback."),
    ] = None,
    send: Annotated[str | None, typer.Option(help="Where the results go, as TITLE@HOST:PORT.")] = None,
    quiet: Annotated[
        float, typer.Option(min=0, max=86_400, help="Seconds without a new image until a study is segmented.")
    ] = 30,
    max_study_gb: Annotated[float, typer.Option(min=0, max=1e6, help="A larger study is refused.")] = 8,
    min_free_gb: Annotated[float, typer.Option(min=0, max=1e9, help="The disk space that is left free.")] = 2,
    export: ExportOption = None,
    device: DeviceOption = "auto",
    tls_cert: Annotated[Path | None, _tls("This node's certificate, as PEM.")] = None,
    tls_key: Annotated[Path | None, _tls("Its key, without a password.")] = None,
    tls_ca: Annotated[Path | None, _tls("The authority that signed the other nodes' certificates.")] = None,
) -> None:
    """Receive studies by DICOM, segment each, and send the results on."""
    if not find_spec("pynetdicom"):
        raise HepatreeError("This needs the 'listen' extra. In hepatree's checkout: pip install '.[listen]'")
    from hepatree.receiver import nodes, run

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        run.listen(
            output,
            title=title,
            host=host,
            port=port,
            allow=allow or (),
            send=send,
            tls=nodes.Tls.of(tls_cert, tls_key, tls_ca),
            quiet_seconds=quiet,
            max_study_gb=max_study_gb,
            min_free_gb=min_free_gb,
            export=export or (),
            device=device,
            log=lambda line: typer.echo(f"{datetime.now().astimezone():%Y-%m-%d %H:%M:%S} {line}"),
        )
