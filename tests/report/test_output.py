from occuprior.report import text


def test_rounding_hides_neither_small_values_nor_doubt():
    assert [text.number(x) for x in (-1.234, 0.0004, 12345.6, -0.0, float("nan"))] == [
        *("−1.23", "0.0004", "12,346", "0.00", "–")
    ]
    assert [text.probability(x) for x in (1e-5, 0.996, 0.9999, 1, 0.5)] == [
        *("<0.001", "0.996", ">0.999", "1.00", "0.50")
    ]
    assert text.significant(-0.02534) == "−0.0253"
