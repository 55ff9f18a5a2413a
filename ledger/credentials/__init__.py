"""Finding credentials, and replacing them in whatever is stored. `Secrets` is the way in."""

from ledger.credentials.known import PLACEHOLDER
from ledger.credentials.names import sdk_setting, secret_file, secret_name
from ledger.credentials.secrets import Secrets

__all__ = ["PLACEHOLDER", "Secrets", "sdk_setting", "secret_file", "secret_name"]
