library_sources += files('answer.c', 'answer_json.c')
