"""Expert loads: reading them, forcing them, recording them, and the command that asks a server to."""
