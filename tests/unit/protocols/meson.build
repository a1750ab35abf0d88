unit_tests += files('test_protocols.c', 'test_request_names.c', 'test_turns.c')
