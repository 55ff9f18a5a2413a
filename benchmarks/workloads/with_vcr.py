"""The same chats under vcrpy, at its fastest: JSON cassettes, and matching that ignores the body."""

import sys

import vcr
from chats import main

with vcr.use_cassette("cassette.json", serializer="json", record_mode=sys.argv[1]):
    main(sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
