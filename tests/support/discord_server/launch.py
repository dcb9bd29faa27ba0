"""`python -m support.discord_server.launch PORT ARGUMENTS...` is `samplecord ARGUMENTS...`."""

import sys

from samplecord.bot import cli

from .addresses import point_client_at


def main():
    point_client_at(int(sys.argv.pop(1)))
    cli.main()


if __name__ == "__main__":
    main()
