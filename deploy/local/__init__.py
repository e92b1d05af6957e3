"""The stack of compose.yaml as processes on loopback. The tests start their servers with it too."""
