"""The extended Kalman filter, which is exact without noise on the states."""
