"""El Abiad, Le Brusquet and Davoust: sequential design for misspecified models.

Users run its rules too, so they are in `oedflow.sequential`: (3) and (14) in `classical`, (17) and (18) in `risk`, and
the simulations of its example in `study`. Here are the `numbers` that it reports, its `figures` and its `claims`.
"""
