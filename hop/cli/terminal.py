from hop.views.escaping import printable as printable
