"""One trainer for every method, driven by TOML recipes."""
