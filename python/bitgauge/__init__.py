"""Low precision for trained neural networks, fast, with its cost measured."""
