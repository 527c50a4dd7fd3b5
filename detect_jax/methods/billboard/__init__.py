"""DeepBillboard."""
