"""The transition of a continuous-time model over one interval: exact if it is linear, else by adaptive steps."""
