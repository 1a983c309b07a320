"""What `sandlot bench` measures. Sandlot and its baseline take turns, to meet the same noise."""
