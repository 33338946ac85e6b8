"""Runs the C tests of this folder, so that they share the cores with the others."""

from harness import run_unit_tests


def test_the_unit_tests_pass():
    run_unit_tests("unit")
