"""Scores, weights and checks that rest on prediction."""
