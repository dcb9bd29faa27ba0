"""`python -m support.discord_server.launch PORT ARGUMENTS...` is `samplecord ARGUMENTS...`."""

import sys

from .addresses import point_client_at

if __name__ == "__main__":
    point_client_at(int(sys.argv.pop(1)))

    from samplecord.bot.cli import main

    main()
