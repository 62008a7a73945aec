"""The built-in add-ons as data: Helm values, and the objects that go with each release."""
