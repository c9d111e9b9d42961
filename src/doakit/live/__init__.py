"""Receiver clients, the live server and its page."""
