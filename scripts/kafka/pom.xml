<?xml version="1.0" encoding="UTF-8"?>
<!-- Names the jars of the test broker. Nothing is built from this file. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>eventwait</groupId>
  <artifactId>test-broker</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka_2.13</artifactId>
      <!-- 4.4.0 skips the transaction markers of a partition without a leader; see docs/guarantees.md. -->
      <version>4.1.2</version>
    </dependency>
    <!-- Without a binding the broker logs nothing, not even why it failed to start. -->
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
