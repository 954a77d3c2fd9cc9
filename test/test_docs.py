from tools.parameter_reference import PAGE, render_page


def test_the_parameter_reference_is_current():
    message = "run: python -m tools.parameter_reference"
    assert PAGE.read_text(encoding="utf-8") == render_page(), message
