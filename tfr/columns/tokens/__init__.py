"""The type `tokens`: text through a Hugging Face tokenizer, as a record for each row or packed."""
