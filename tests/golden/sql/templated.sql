select {% for shop in ['a', 'b'] %} '{{ shop }}', {% endfor %} 1
