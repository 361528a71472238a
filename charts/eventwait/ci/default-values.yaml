# The least that must be set.
image:
  repository: eventwait
settings:
  kafka: [kafka:9092]
  redis: redis://redis:6379
