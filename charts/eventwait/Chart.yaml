apiVersion: v2
name: eventwait
description: Waits for Kafka events on behalf of workflows, and publishes one completion for each wait
type: application
version: 0.1.0
appVersion: "0.1.0"
keywords: [kafka, redis, workflow]
