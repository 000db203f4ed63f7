import unittest

from stats import median


class HiddenTest(unittest.TestCase):
    def test_median_of_two(self):
        self.assertEqual(median([10, 20]), 15)
