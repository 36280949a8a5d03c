"""A worker's side of the bridge. The Rust side embeds it, so nothing is installed."""
