"""The back end that steps any Gymnasium environment, in this process or in workers."""
