"""The same chats under cassetter, at its fastest: a TOML cassette and one interceptor."""

import sys

from cassetter import use_cassette
from chats import main

with use_cassette("cassette.toml", record_mode=sys.argv[1], match_on=sys.argv[2].split(","), intercept=["httpx"]):
    main(sys.argv[3], int(sys.argv[4]), int(sys.argv[5]))
