"""Rules for the next run of a regression experiment, and the study that compares them.

Everything here works on a batch of experiments at once, along the first axis: one for `oedflow next`, and
the replications in a study.
"""
