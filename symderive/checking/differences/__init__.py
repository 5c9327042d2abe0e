"""Measuring the slopes of a black box: its noise, its kinks, and what a disagreement suggests."""
