"""The transition of a continuous-time model over one step: exact if it is linear, else by adaptive steps."""
