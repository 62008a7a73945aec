"""Progress, waiting and findings, as every other part reports them."""
