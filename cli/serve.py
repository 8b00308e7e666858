"""`cbirdb serve`: the page for clinicians."""

import threading
from typing import Annotated

import typer

from .messages import say
from .options import Database
from .startup import load_library


def serve(
    database: Database,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free one.")] = 8765,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Any but loopback needs a token.")
    ] = "127.0.0.1",
    token: Annotated[
        str | None, typer.Option(metavar="TEXT", envvar="CBIRDB_TOKEN", help="Admit only those who know it.")
    ] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the link.")] = False,
) -> None:
    """Open a page that finds similar cases."""
    load_library()
    import webbrowser

    from cbirdb.web import server
    from cbirdb.web.access import Access, is_loopback

    def ready(link: str) -> None:
        print(link, flush=True)
        say(f"Serving {database} at that link. Ctrl-C stops it.")
        if not is_loopback(host):
            say("Plain HTTP is not encrypted: use a network that you trust, or an HTTPS proxy.")
        if not no_browser:
            threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()

    server.serve(database, Access.at(host, token), port, ready)
