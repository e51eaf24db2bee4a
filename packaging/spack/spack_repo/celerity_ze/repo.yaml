repo:
  namespace: celerity_ze
  api: v2.0
