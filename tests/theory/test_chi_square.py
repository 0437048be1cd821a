import pytest
from scipy.stats import chi2

from bayesmap.theory.gaussian import chi_square_cut


@pytest.mark.parametrize("degrees", [1, 2, 3, 10, 13, 200, 511, 512])
@pytest.mark.parametrize("tail", [0.999, 0.5, 0.05, 1e-4, 1e-12, 1e-200])
def test_the_cut_is_scipys(degrees, tail):
    assert chi_square_cut(tail, degrees) == pytest.approx(chi2.isf(tail, degrees), rel=1e-11)
