"""Pictures in and answers out: decoding, preprocessing and labels."""
