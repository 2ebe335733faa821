"""Runs scripts in Keel and in Paddle, and compares them call by call. See docs/differences.md."""
