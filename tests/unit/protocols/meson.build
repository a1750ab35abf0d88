unit_tests += files('test_hidden_bytes.c', 'test_protocols.c', 'test_request_names.c', 'test_turns.c')
