"""The unit tests again, under AddressSanitizer and UBSan."""

from harness import run_unit_tests


def test_they_pass_with_no_finding():
    run_unit_tests("unit-sanitized")
