"""The one streaming comparison behind plan, copy, verify and the gates."""
