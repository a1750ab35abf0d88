library_sources += files('json.c', 'page.c', 'text.c', 'text_maps.c', 'text_requests.c')
